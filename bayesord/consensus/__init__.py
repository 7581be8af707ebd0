"""What an endless panel of raters would say: the fused rating, its labels and its worth."""
