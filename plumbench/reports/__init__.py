"""The files and the terminal text that people read. All are made from one record."""
