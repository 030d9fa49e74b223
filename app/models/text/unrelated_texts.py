"""No query here has anything to do with any passage, so their cosines show where a model's scale starts."""

QUERIES = ["how to repot a cactus", "invoice for roof repairs", "rules of water polo", "moons of Saturn"]
PASSAGES = [
    "Simmer the lentils until they are soft, then stir in the lemon juice.",
    "The committee put off its vote on the library's opening hours.",
    "A cache is emptied whenever the compiler's version changes.",
    "She tuned the cello twice before the second movement.",
]
