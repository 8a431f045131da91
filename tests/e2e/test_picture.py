"""The runs in the manual's pictures."""

import re
from xml.etree import ElementTree

from support import board_pictures, picture
from support.programs import need


def test_the_prompt_takes_a_red_build_through_a_fix_to_a_deploy_and_the_picture_shows_it(tmp_path):
    need("git")
    drawn = ElementTree.fromstring(picture.svg(*picture.run(tmp_path.resolve())))
    steps = ["$ git push", "ended: failed", "+    return sum(prices) - discount", "ended: matched", "deployed "]
    assert re.search(".*".join(map(re.escape, steps)), "".join(drawn.itertext()), re.DOTALL)


def test_the_pictures_of_status_and_top_show_a_real_run(tmp_path):
    drawn = {name: ElementTree.fromstring(svg) for name, svg in board_pictures.draw(tmp_path.resolve()).items()}
    status, top = ("".join(drawn[name].itertext()) for name in ("status", "top"))
    assert re.search("Needs you.*bide attach.*bide approve.*Running.*Waiting.*Finished", status, re.DOTALL)
    assert re.search(r"2 need you.*Compiling.*k\s+kill", top, re.DOTALL)
