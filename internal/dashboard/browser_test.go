package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// browser is a headless Chromium that can reach loopback alone. Whatever a page
// logs as an error or throws, a breach of its policy included, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// chromium is the one process that all tests share. Each has a profile of its own in it.
var chromium struct {
	once sync.Once
	ctx  context.Context
	err  error
	stop func()
}

func TestMain(m *testing.M) {
	chromium.stop = func() {}
	m.Run()
	chromium.stop()
}

func startChromium(path string) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-features", "Translate,MediaRouter,OptimizationHints,AutofillServerCommunication,NetworkTimeServiceQuerying,DnsOverHttps"),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-domain-reliability", true), chromedp.Flag("no-pings", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		// With third-party cookies blocked, only a partitioned one works in a frame.
		chromedp.Flag("test-third-party-cookie-phaseout", true), chromedp.Flag("site-per-process", true))
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	chromium.ctx, chromium.stop = ctx, func() { cancel(); stopAllocator() }
	chromium.err = chromedp.Do(ctx)
}

// newBrowser opens a window with no cookies.
func newBrowser(t *testing.T) *browser {
	if testing.Short() {
		t.Skip("-short leaves out Chromium")
	}
	path := testutil.RequireProgram(t, "chromium")
	chromium.once.Do(func() { startChromium(path) })
	assert.NoError(t, chromium.err)
	return openWindow(t, chromium.ctx, chromedp.WithNewBrowserContext())
}

// newTab opens a page that shares b's cookies.
func (b *browser) newTab() *browser {
	return openWindow(b.t, b.ctx, chromedp.WithExistingBrowserContext(chromedp.FromContext(b.ctx).BrowserContextID))
}

func openWindow(t *testing.T, parent context.Context, profile chromedp.ContextOption) *browser {
	ctx, cancel := chromedp.NewContext(parent, profile, chromedp.WithNewWindow(true))
	var listening sync.WaitGroup
	t.Cleanup(func() { cancel(); listening.Wait() })
	assert.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1360, 900)))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			// A refused form comes back with a 4xx, which Chromium logs.
			if err == nil && m.Type != "debug" && m.Type != "info" && !strings.Contains(m.Text, "responded with a status of 4") {
				t.Errorf("the page logged: %+v", m)
			}
		}
	})
	return &browser{t, ctx}
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testutil.Timeout)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// script fills a script's %s with JSON strings.
func script(format string, args ...string) string {
	var quoted []any
	for _, arg := range args {
		text, _ := json.Marshal(arg)
		quoted = append(quoted, text)
	}
	return fmt.Sprintf(format, quoted...)
}

func eval[T any](b *browser, format string, args ...string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](script(format, args...), chromedp.EvalAwaitPromise))
}

// waitUntil waits for a script to be true, across page loads.
func (b *browser) waitUntil(format string, args ...string) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			b.t.Logf("the page says:\n%s", b.text("body"))
		}
	}()
	testutil.WaitUntil(b.t, script(format, args...), func() bool {
		held, _ = chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && !!(`+script(format, args...)+`)`))
		return held
	})
}

func (b *browser) open(url string) {
	b.t.Helper()
	run(b, chromedp.Navigate(url))
}

// openPage opens a dashboard path in the session of the current page.
func (b *browser) openPage(path string) {
	b.t.Helper()
	b.open(eval[string](b, `location.origin + (location.pathname.match(/^\/s\/\w+/)?.[0] ?? "")`) + path)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return eval[string](b, `document.querySelector(%s).innerText`, selector)
}

// waitForText waits until the text of the first element that matches holds each of the texts.
func (b *browser) waitForText(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.waitUntil(`document.querySelector(%s)?.innerText.includes(%s)`, selector, text)
	}
}

// click clicks, with the mouse, the first visible control that has this text.
func (b *browser) click(text string) {
	b.t.Helper()
	const find = `[...document.querySelectorAll("a, button, summary, summary strong")].find(e => e.checkVisibility() && (e.ariaLabel ?? e.innerText.trim()) == %s)`
	b.waitUntil(find, text)
	at := eval[[2]float64](b, `(e => { e.scrollIntoView({block: "center"}); const r = e.getClientRects()[0]; return [r.x + r.width/2, r.y + r.height/2] })(`+find+`)`, text)
	run(b, chromedp.MouseClickXY(at[0], at[1]))
}

// waitForNavigation runs an action and waits for the page that it leads to.
func (b *browser) waitForNavigation(action func()) {
	b.t.Helper()
	eval[bool](b, `window.left = true`)
	action()
	b.waitUntil(`!window.left`)
}

func (b *browser) follow(text string) {
	b.t.Helper()
	b.waitForNavigation(func() { b.click(text) })
}

// fill takes ids or names, and values, in turn.
func (b *browser) fill(fields ...string) {
	b.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		eval[bool](b, `((name, value) => {
			const e = document.getElementById(name) ?? document.querySelector("main " + name);
			e.type == "checkbox" ? e.checked = !!value : e.value = value;
			return e.dispatchEvent(new Event("input", {bubbles: true}));
		})(%s, %s)`, fields[i], fields[i+1])
	}
}

func (b *browser) signIn(s *testutil.Server, token string) {
	b.t.Helper()
	b.open(s.URL + "/sign-in")
	b.fill("token", token)
	b.follow("Sign in")
}
