"""`--dry-run`: deciding as usual beside an autoscaler that acts, or with none.

`rehearsal` keeps Plans meaningful although none is carried out. `comparison` holds them against what the
cluster really did. `onlooker` takes the actuators' place, and is given nothing that could write.
"""
