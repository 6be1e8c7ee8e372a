"""Raw values to table rows and numbers: the one encoder, for training and scoring alike."""
