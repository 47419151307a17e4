"""The lenticulostriate arteries of black-blood MRI."""
