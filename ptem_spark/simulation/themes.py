"""Words for a forum that a person can read, commonest first."""

THEMES = {
    "baking": "dough flour oven yeast bread knead crust butter sugar loaf rise starter gluten "
    "pastry whisk batter crumb proof tin glaze",
    "cycling": "bike chain tyre brake gear wheel saddle pedal frame spoke helmet puncture "
    "derailleur pump rim cassette handlebar commute climb valve",
    "gardening": "soil seed compost root prune tomato mulch weed seedling shade bloom harvest "
    "slug frost hedge bulb trellis sow rose greenhouse",
    "photography": "lens camera aperture shutter exposure focus tripod sensor flash portrait "
    "zoom blur filter lighting bokeh viewfinder crop print negative studio",
    "astronomy": "telescope star planet orbit galaxy moon eyepiece nebula comet eclipse sky "
    "magnitude constellation meteor horizon jupiter saturn mount cluster dusk",
    "guitar": "chord string fret tuning scale amp strum melody rhythm pick riff capo neck "
    "solo tempo arpeggio pickup bend tone song",
    "chess": "pawn knight bishop rook queen opening endgame castle gambit checkmate tactic "
    "blunder sacrifice fork tournament rating king square clock stalemate",
    "woodwork": "wood saw chisel joint grain plane clamp glue oak sand varnish dovetail drill "
    "plywood bench lathe timber screw stain mallet",
}
COMMON = (
    "try good need usually work start check better problem time small help first keep use "
    "enough simple often practice worth"
)
