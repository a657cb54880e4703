"""The HTML pages of ``uelm report`` and ``uelm impute --report``, and `uelm.study`."""
