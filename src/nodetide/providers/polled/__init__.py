"""All that clouds with no watch and no conditional write have in common. A `Cloud` supplies the rest."""
