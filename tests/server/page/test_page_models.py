"""The choice of a model, and a voice's own defaults."""

from playwright.sync_api import expect

from tests.server.stand_in import runtime_of, standing_in
from tests.support import synthetic_clip


def test_the_controls_and_the_take_follow_the_model_and_the_voice(first_tab, seeded, tmp_path):
    page, runtimes = first_tab, [runtime_of(seeded(name), voices_dir=tmp_path) for name in ("turbo", "multilingual")]
    speed, turbo, multilingual = page.locator("[name=speed]"), *(runtime.engine for runtime in runtimes)

    def speak(takes):
        page.click("#speak")
        expect(page.locator("#takes .facts")).to_have_count(takes)

    with standing_in(runtimes=runtimes) as rig:
        (store := rig.service.store).add("ada", synthetic_clip(6), speed=1.52)
        page.goto(rig.url)
        page.click("#controls-panel summary")
        expect(page.locator("[name=exaggeration]")).to_have_count(0)
        page.select_option("#model", "multilingual")
        page.select_option("#voice", "ada")
        page.fill("#text", "Hello.")
        page.reload()
        expect(speed).to_have_value("1.5")
        page.select_option("#language", "de")
        speak(1)
        expect(page.locator("#takes .facts")).to_contain_text("multilingual · ada")
        assert (turbo.prompts, [prompt.speed for prompt in multilingual.prompts]) == ([], [1.52])

        page.locator("[name=exaggeration]").fill("1.2")
        page.click("#save-defaults")
        expect(page.locator("#controls-summary")).to_have_text("")
        assert store.get("ada").defaults == {"speed": 1.52, "exaggeration": 1.2}
        page.select_option("#model", "turbo")
        speed.fill("1")
        speak(2)
        assert [prompt.speed for prompt in turbo.prompts] == [1]

        page.once("dialog", lambda dialog: dialog.accept())
        page.click("#forget-defaults")
        expect(page.locator("#forget-defaults")).to_be_hidden()
        assert store.get("ada").defaults == {}
        page.goto("about:blank")
