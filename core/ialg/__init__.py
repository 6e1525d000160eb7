"""ialg"""
