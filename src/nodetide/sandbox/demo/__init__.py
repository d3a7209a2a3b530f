"""`nodetide demo`: a story, the stage it is played on, and two ways to show it."""
