"""The tables and figures of IHashNet (arXiv 2012.03881)."""
