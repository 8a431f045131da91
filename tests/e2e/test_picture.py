"""The run in the README's picture."""

import re
from xml.etree import ElementTree

from support import picture
from support.programs import need


def test_the_prompt_takes_a_red_build_through_a_fix_to_a_deploy_and_the_picture_shows_it(tmp_path):
    need("git")
    drawn = ElementTree.fromstring(picture.svg(*picture.run(tmp_path.resolve())))
    steps = ["$ git push", "ended: failed", "+    return sum(prices) - discount", "ended: matched", "deployed "]
    assert re.search(".*".join(map(re.escape, steps)), "".join(drawn.itertext()), re.DOTALL)
