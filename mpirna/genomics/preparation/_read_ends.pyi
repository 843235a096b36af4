from mpirna.formats.arrays import Bytes, Ints

def describe_templates(
    data: Bytes, starts: Ints, templates: Ints, groups: Ints, libraries: Ints, with_pair_ends: bool
) -> Bytes: ...
