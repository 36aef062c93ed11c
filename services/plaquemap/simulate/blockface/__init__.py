"""A simulated human donor: MRI, PET, blockface photographs and stained sections, with the truth."""
