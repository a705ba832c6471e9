"""What every domain adaptation method shares: fitting, predicting and saving."""
