package dashboard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/hooklog/hooklog/internal/testutil"
)

// hostile would show as markup, or run, wherever it were not kept as text.
const hostile = `"'></textarea></title></code><img src=x id=injected onerror=alert(1)><script>alert(1)</script>{{.}}&amp;`

// faults lists what is wrong with the page that is open.
const faults = `[
	document.documentElement.scrollWidth > document.documentElement.clientWidth && "it scrolls sideways",
	document.querySelector("#injected, body script, [style], style") && "it has injected or inline code",
	document.querySelector(".popup[open] .panel")?.getBoundingClientRect().left < 0 && "a popup is off the screen",
	document.querySelectorAll("h1").length != 1 && "it has not one h1",
	...[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].map(e => !e.labels.length && !e.ariaLabel && "no label on " + e.name),
	...[...document.querySelectorAll("a, button, summary")].map(e => !e.textContent.trim() && !e.ariaLabel && "no name on " + e.outerHTML),
	...[...document.querySelectorAll("[id]")].map(e => document.getElementById(e.getAttribute("id")) != e && "the id " + e.getAttribute("id") + " is repeated"),
].filter(Boolean)`

// screenshots names a directory to save pages in, for looking at.
var screenshots = os.Getenv("HOOKLOG_TEST_SCREENSHOTS")

func TestEveryPageFitsAPhoneAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	b, s, text := newBrowser(t), testutil.StartServer(t, offline), hostile+strings.Repeat("W", 100)
	if screenshots != "" {
		text = ""
	}
	_, pages := addSampleData(s.Client, text)
	b.signIn(s, testutil.AdminToken)
	for name, path := range pages {
		b.open(s.URL + path)
		b.assertLayout(name)
	}
}

// assertLayout checks the open page on a phone, in the narrowest window that has the sidebar, and on a desktop, where it leaves it.
func (b *browser) assertLayout(name string) {
	b.t.Helper()
	for _, width := range []int64{375, 1170, 1360} {
		run(b, chromedp.EmulateViewport(width, 800))
		if found := eval[[]string](b, faults); len(found) > 0 {
			b.t.Errorf("%s, %d wide: %q", name, width, found)
		}
		if screenshots != "" {
			b.saveScreenshots(filepath.Join(screenshots, fmt.Sprint(name, "-", width)))
		}
	}
}

func (b *browser) saveScreenshots(path string) {
	for _, scheme := range []string{"dark", "light"} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
			b.t.Fatal(err)
		}
		if err := os.WriteFile(path+"-"+scheme+".png", run(b, chromedp.FullScreenshot(100)), 0o600); err != nil {
			b.t.Fatal(err)
		}
	}
}
