"""From blockface photographs to a volume, and from that to the subject's MRI and PET."""
