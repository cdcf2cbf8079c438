"""Operations that run once, on request: opening, saving, exporting and applying."""
