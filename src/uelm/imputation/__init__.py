"""The imputer: its fit, its best guesses and its draws for multiple imputation.

An imputer is an ensemble whose members are each fitted under their own Bayesian bootstrap weights.
A member is a joint model of the columns (`mixtures`) with chained equations on top (`equations`,
`chain`). Start reading at `fit` for how one is learnt, and at `imputer` for how it fills a table.
`analysis` makes draws compatible with the model that the user will fit.
`pooling` combines the analyses of the draws by Rubin's rules.
"""
