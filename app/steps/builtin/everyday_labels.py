"""What a paired model chooses from when given no labels. A change here needs a new version of `label`."""

_BY_THEME = (
    "receipt, invoice, letter, form, book page, newspaper, handwritten note, business card, identity card",
    "ticket, menu, poster, presentation slide, scientific paper, table of figures, chart, diagram, map",
    "screenshot, logo, drawing, painting, sign, whiteboard, sheet music",
    "person, group of people, child, baby, wedding, party, concert, sports",
    "dog, cat, bird, horse, farm animal, wild animal, fish, insect",
    "flower, tree, plant, garden, forest, field, mountain, beach, sea, lake, river, desert, snow",
    "sky, sunset, night",
    "city, street, house, building, church, castle, bridge, statue, shop, restaurant, construction site",
    "kitchen, living room, bedroom, bathroom, office, furniture, window",
    "car, truck, bus, train, bicycle, motorcycle, boat, airplane",
    "meal, fruit, vegetables, cake, drink",
    "computer, phone, camera, electronics, machine, tool, clothing, jewellery, toy, musical instrument",
)
EVERYDAY_LABELS = tuple(label for theme in _BY_THEME for label in theme.split(", "))
