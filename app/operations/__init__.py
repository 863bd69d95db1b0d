"""What commands do beyond reading: importing, erasing, collecting, rebuilding, redriving and status."""
