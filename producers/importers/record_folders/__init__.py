"""Record folders, as aer exports them and as other tools write them."""
