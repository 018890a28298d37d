"""The market as history had it: metadata, tape, books, settlement, fees, coverage and episodes."""
