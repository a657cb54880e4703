TUNE: dict = {}
