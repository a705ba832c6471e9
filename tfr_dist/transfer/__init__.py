"""TFR and PaperTFR."""
