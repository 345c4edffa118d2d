"""Topics of an imaginary newspaper, and headlines for them."""

from random import Random

from msgspec import Struct


class Topic(Struct, frozen=True):
    """`subjects` and `stories` are the two halves of a headline, separated by bars."""

    channel: str
    tag: str
    subjects: str
    stories: str


TOPICS = (
    Topic(
        "sport",
        "football",
        "United|The champions|Rovers|The cup holders|Ten-man City|The league leaders",
        "win on penalties|sign a teenage striker|sack their manager|reach the cup final"
        "|lose the derby|score twice in stoppage time",
    ),
    Topic(
        "sport",
        "tennis",
        "Top tennis seed|Wildcard|Clay-court specialist|Doubles champion|Qualifier|Tennis veteran",
        "saves three match points|wins a five-set final|serves 40 aces|takes the tie-break"
        "|drops the first set|is through in straight sets",
    ),
    Topic(
        "science",
        "space",
        "Space telescope|Mars rover|Lunar lander|Solar probe|Comet mission|Jupiter orbiter",
        "finds traces of water|sends its first pictures|spots a new moon|survives a dust storm"
        "|changes orbit|is ready for launch",
    ),
    Topic(
        "science",
        "wildlife",
        "Otters|Wild bees|Humpback whales|Wolves|Sea eagles|Rare frogs",
        "return after a century|adapt to warmer winters|are tracked by drone|breed in record "
        "numbers|get a new reserve|puzzle biologists",
    ),
    Topic(
        "business",
        "markets",
        "Shares|Bond yields|Oil prices|Bank stocks|Gold futures|Small caps",
        "hit a record high|slide on rate fears|rally on jobs data|end a losing week"
        "|shrug off inflation|swing before earnings",
    ),
    Topic(
        "business",
        "housing",
        "Rents|House prices|Mortgage costs|Home sales|Land values|Building permits",
        "rise for a sixth month|cool at last|outpace wages|fall sharply|divide the suburbs"
        "|surprise estate agents",
    ),
    Topic(
        "technology",
        "software",
        "Open-source database|New compiler|Web browser|Code editor|Password manager|Search engine",
        "doubles its speed|patches an old bug|reaches version 1.0|gets a rewrite"
        "|drops a loved feature|now works offline",
    ),
    Topic(
        "technology",
        "gadgets",
        "Folding phone|Smart watch|Budget laptop|E-reader|Games console|Pocket camera",
        "lasts a week on one charge|sells out in hours|is easy to repair|gets a price cut"
        "|fails our drop test|is thinner than ever",
    ),
    Topic(
        "culture",
        "film",
        "Low-budget thriller|Animated film|Space-opera sequel|Documentary|Remade western|Biopic",
        "tops the box office|wins the festival prize|divides film critics|starts shooting"
        "|gets a director's cut|fills cinemas",
    ),
    Topic(
        "culture",
        "music",
        "Jazz trio|Punk band|Youth orchestra|Folk singer|Rapper|Pop duo",
        "announces a world tour|releases a surprise album|tops the charts|plays a rooftop gig"
        "|records live to tape|headlines the festival",
    ),
    Topic(
        "living",
        "food",
        "Sourdough|Ramen|Lentil stew|Lemon tart|Wood-fired pizza|Green curry",
        "made simple|in 30 minutes|wins over the chefs|is the dish of the year|on a budget"
        "|gets a vegan recipe",
    ),
    Topic(
        "living",
        "travel",
        "Night train|Island ferry|Coastal trail|Mountain hostel|Budget airline|River cruise",
        "opens for the summer|is worth the detour|cuts its prices|is booked out"
        "|draws record crowds|adds a scenic route",
    ),
)
CHANNELS = tuple(dict.fromkeys(topic.channel for topic in TOPICS))

_FRAMES = (
    "{}",
    "{}",
    "Analysis: {}",
    "In pictures: {}",
    "Exclusive: {}",
    "Report: {}",
    "Watch: {}",
    "{}: what it means",
    "{}: the full story",
    "{}: readers respond",
)


def headline(topic: Topic, random: Random, *, breaking: bool) -> str:
    subject = random.choice(topic.subjects.split("|"))
    story = random.choice(topic.stories.split("|"))
    frame = "Breaking: {}" if breaking else random.choice(_FRAMES)
    return frame.format(f"{subject} {story}")
