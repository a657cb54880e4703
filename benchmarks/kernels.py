def report(r):
    pass
