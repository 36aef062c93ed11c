"""The files that a series with blockface photographs adds to a run's output folder."""

from plaquemap.formats.layout import REGISTRATION

BLOCK, BLOCK_MASK = f"{REGISTRATION}/blockface.nii.gz", f"{REGISTRATION}/blockface_mask.nii.gz"
MOVES = f"{REGISTRATION}/photographs.csv"
MRI, MRI_MASK = f"{REGISTRATION}/mri.nii.gz", f"{REGISTRATION}/mri_mask.nii.gz"
SECTIONS_PICTURE = f"{REGISTRATION}/sections.png"
PET, PET_PICTURE = "pet.nii.gz", f"{REGISTRATION}/pet.png"
PET_CORRELATION, PET_REGIONS, CHECKS = "pet_correlation.csv", "pet_regions.csv", "check_masks.csv"


def blurred_key(marker: str) -> str:
    return f"pet_histology_{marker}.nii.gz"
