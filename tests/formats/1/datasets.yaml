own:
  title: Own tiles
  root: tiles
  citation: NEON
  licence: CC0
  splits:
    test: ids.txt
  figures:
    - {title: Road, image: road, scale: 2, box: [4, 4, 24, 24]}
