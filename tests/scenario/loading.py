from bench.scenario.build import build_scenario
from bench.scenario.document import parse_document
from bench.scenario.given import GivenVars, gather_vars, with_derived_defaults


def load(text, *assignments, files=()):
    document = parse_document(text, "s.yaml")
    return build_scenario(document, with_derived_defaults(gather_vars(document, GivenVars(files, assignments))))
