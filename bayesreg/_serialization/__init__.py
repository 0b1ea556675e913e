"""What a saved model holds, and how files of earlier formats are upgraded."""
