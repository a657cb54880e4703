"""What compiled code is made of: the compiler's settings, vector arithmetic and LAPACK."""
