"""Word tasks for function vectors, and long words for concept heads. All are model-written."""

_PAIRS = {
    "antonyms": """
        hot:cold big:small fast:slow high:low good:bad happy:sad light:dark strong:weak rich:poor
        young:old long:short hard:soft wet:dry early:late open:closed full:empty true:false
        up:down left:right in:out day:night love:hate win:lose buy:sell push:pull first:last
        before:after above:below inside:outside always:never more:less best:worst top:bottom
        front:back north:south east:west black:white male:female war:peace life:death
        friend:enemy thick:thin wide:narrow deep:shallow clean:dirty cheap:expensive
        easy:difficult safe:dangerous loud:quiet positive:negative public:private major:minor
        increase:decrease accept:reject enter:exit import:export maximum:minimum success:failure
        heaven:hell summer:winter
    """,
    "capitals": """
        France:Paris Germany:Berlin Italy:Rome Spain:Madrid England:London Russia:Moscow
        Japan:Tokyo China:Beijing Egypt:Cairo Greece:Athens Austria:Vienna Poland:Warsaw
        Ireland:Dublin Portugal:Lisbon Belgium:Brussels Netherlands:Amsterdam Sweden:Stockholm
        Norway:Oslo Denmark:Copenhagen Finland:Helsinki Hungary:Budapest Turkey:Ankara
        Iran:Tehran Iraq:Baghdad Syria:Damascus Lebanon:Beirut Afghanistan:Kabul
        Pakistan:Islamabad Thailand:Bangkok Indonesia:Jakarta Philippines:Manila Taiwan:Taipei
        Canada:Ottawa Cuba:Havana Peru:Lima Chile:Santiago Australia:Canberra Libya:Tripoli
        Ukraine:Kiev Scotland:Edinburgh Wales:Cardiff Qatar:Doha Switzerland:Bern Korea:Seoul
    """,
    "plurals": """
        cat:cats dog:dogs car:cars book:books tree:trees house:houses bird:birds door:doors
        hand:hands eye:eyes girl:girls boy:boys road:roads river:rivers song:songs game:games
        table:tables chair:chairs window:windows school:schools teacher:teachers doctor:doctors
        horse:horses apple:apples flower:flowers island:islands letter:letters king:kings
        ship:ships star:stars stone:stones train:trains wall:walls word:words year:years
        city:cities baby:babies story:stories country:countries family:families party:parties
        army:armies box:boxes church:churches class:classes dish:dishes bus:buses hero:heroes
        man:men woman:women child:children foot:feet tooth:teeth mouse:mice person:people
        knife:knives wife:wives leaf:leaves wolf:wolves shelf:shelves
    """,
}
WORD_TASKS = {name: [pair.split(":") for pair in text.split()] for name, text in _PAIRS.items()}

# Each is several tokens to most tokenizers.
LONG_WORDS = """
    aardvark accordion albatross alligator amethyst anchovy antelope apricot armadillo artichoke
    asparagus avalanche badminton bagpipe barracuda bassoon begonia blacksmith blueberry bobsled
    boomerang bulldozer bumblebee bungalow buttercup camembert cantaloupe cardigan carnation
    caterpillar cauliflower centipede chameleon chandelier cheetah chimpanzee chipmunk clarinet
    cockroach coriander crocodile croissant cucumber daffodil dandelion dragonfly dumpling eggplant
    emerald eucalyptus flamingo gazelle geranium giraffe gondola gooseberry gorilla grapefruit
    grasshopper guacamole hammock harmonica harpsichord hazelnut hedgehog hippopotamus horseradish
    hummingbird hyacinth iguana jaguar jellyfish kaleidoscope kangaroo koala ladybug lasagna
    leopard lighthouse limousine macaroni magnolia mandolin marigold marmalade marshmallow
    mayonnaise meerkat mongoose mozzarella nectarine nightingale oboe octopus orangutan oregano
    ostrich papaya parakeet parsnip peacock pelican peppermint periscope petunia pheasant piccolo
    pistachio platypus pomegranate porcupine pretzel quiche raccoon radish rattlesnake ravioli
    reindeer rhinoceros rhubarb saffron salamander sapphire sardine saxophone scarecrow scorpion
    seahorse snorkel sombrero sparrow stethoscope stingray sunflower tambourine tangerine tarantula
    thermometer toboggan tortoise toucan trampoline trombone tulip turnip turquoise typewriter
    ukulele vulture walrus watermelon wheelbarrow windmill wombat woodpecker xylophone zeppelin
    zucchini
""".split()  # noqa: SIM905
