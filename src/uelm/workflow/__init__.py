"""The work of the commands, on tables that stay in their files.

`requests` holds what a caller asks for. `fit` learns a model, once `problem` has found the roles of
the columns and the task. `predict` streams a table through a saved model and adds the columns of
`answers`, and `update` brings such a model up to date; both find its columns by `matching`.
`impute` opens a table for an imputer, and `filling` fills its holes. `forecast` predicts a log's
next steps, and `gridding` makes a log regular for either. `saved` is a model file as the commands
see it, and `locking` makes its updates take turns.

Nothing here imports scikit-learn, or prints: progress and notes go to a `requests.Listener`.
"""
