import re

from tests.pipelines import ROOT


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


INSTALL_COMMANDS, *GUIDE_COMMANDS = blocks_in("docs/guide.md", "sh")
