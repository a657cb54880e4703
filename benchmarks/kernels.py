def report(r): pass
