"""An Area sets its lines into its frame itself. Textual's own way of doing that is the oracle."""

import pytest
from textual.geometry import Region
from textual.widget import Widget

from ialg_tui.widgets.backdrop import Backdrop
from ialg_tui.widgets.pane import Area


def cells(strips):
    return [[(glyph, s.style) for s in strip for glyph in s.text] for strip in strips]


def textuals(widget, crop):
    def render_line(y):
        strip = widget.lines[y] if y < len(widget.lines) else Area.render_line(widget, y)
        return strip.adjust_cell_length(widget.size.width).apply_style(widget.rich_style)

    if isinstance(widget, Area):
        widget.render_line = render_line
    widget.refresh()
    lines = Widget.render_lines(widget, crop)
    vars(widget).pop("render_line", None)
    widget.refresh()
    return lines


@pytest.mark.parametrize("themes", ["", "T", "TT"])
async def test_lines_and_backdrops_are_those_that_textual_would_draw(using, run, themes):
    async with using(run, size=(140, 40)) as user:
        await user.press(*themes)
        compared = 0
        for keys in ("1", "3", "5 ", "]", ["tab"], "t", "?"):
            await user.press(*("space" if key == " " else key for key in keys))
            for widget in user.app.screen.walk_children(with_self=True):
                if isinstance(widget, Area | Backdrop) and widget.size.area:
                    width, height = widget.outer_size
                    for crop in (Region(0, 0, width, height), Region(3, height // 2, 9, 1)):
                        assert cells(widget.render_lines(crop)) == cells(textuals(widget, crop))
                        compared += 1
        assert compared > 150


async def test_a_new_title_is_sent_without_the_lines_under_it(using, run):
    async with using(run) as user:
        pane = user.app.screen.focused
        pane.title_now = "another title"
        pane.show_frame()
        assert {(r.y, r.height) for r in pane._repaint_regions} == {
            (0, 1),
            (pane.outer_size.height - 1, 1),
        }
        await user.pilot.pause()
        assert "another title" in user.text


async def test_a_screen_is_arranged_before_its_first_frame(using, run, monkeypatch):
    async with using(run, size=(80, 24)) as user:
        shown = []
        render = Area.render_lines
        monkeypatch.setattr(
            Area, "render_lines", lambda area, crop: shown.append(area) or render(area, crop)
        )
        await user.press("5")
        screen = user.app.screen
        assert {area for area in shown if area in screen.details} == {screen.details[0]}
