"""What a network must offer, the MFCN network, and checkpoints."""
