package test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// A screen is a size of window.
type screen struct{ width, height int64 }

var desktop, phone = screen{1240, 700}, screen{360, 740}

// A tab is headless Chromium, which can reach only loopback.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

func openTab(t *testing.T, address string, size screen) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program(t, "chromium")), chromedp.NoSandbox,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	b := &tab{t: t, ctx: ctx}
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(size.width, size.height)))
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			b.mu.Lock()
			if err == nil {
				b.complaints = append(b.complaints, fmt.Sprint(message))
			}
			b.mu.Unlock()
		}
	}()
	b.open(address)
	return b
}

func (b *tab) open(address string) {
	require.NoError(b.t, chromedp.Do(b.ctx, chromedp.Navigate("http://"+address)))
}

func evaluate[T any](b *tab, expression string) T {
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.t, err)
	return value
}

func textOf(selector string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join("\n")`, selector)
}

// text returns the visible text of the elements that match.
func (b *tab) text(selector string) string { return evaluate[string](b, textOf(selector)) }

// await waits for the page to bring itself up to date, until the visible text of some element matches.
func (b *tab) await(selector, pattern string) {
	b.t.Helper()
	await(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](textOf(selector)))
		if err == nil && !regexp.MustCompile(pattern).MatchString(text) {
			err = fmt.Errorf("%s does not match %s: %q", selector, pattern, text)
		}
		return err
	})
}

// awaitRefresh waits until the page shows a later time.
func (b *tab) awaitRefresh() {
	b.t.Helper()
	before := b.text("#source")
	await(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](textOf("#source")))
		if err == nil && text == before {
			err = errors.New("the page has not been refreshed")
		}
		return err
	})
}

// requireInView requires that an element is within the window, with nothing on top of it.
func (b *tab) requireInView(selector string) {
	b.t.Helper()
	require.True(b.t, evaluate[bool](b, fmt.Sprintf(`(e => {
		const box = e.getBoundingClientRect();
		return box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth &&
			e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
	})(document.querySelector(%q))`, selector)), "%s is out of view", selector)
}

// selectText selects an element's text, and returns it.
func (b *tab) selectText(selector string) string {
	evaluate[bool](b, fmt.Sprintf(`getSelection().selectAllChildren(document.querySelector(%q)), true`, selector))
	require.NotEmpty(b.t, b.selection())
	return b.selection()
}

func (b *tab) selection() string { return evaluate[string](b, `getSelection().toString()`) }

func (b *tab) photograph(file string) {
	image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	require.NoError(b.t, err)
	require.NoError(b.t, os.WriteFile(file, image, 0o600))
}

func (b *tab) requireNoErrors() {
	b.mu.Lock()
	defer b.mu.Unlock()
	require.Empty(b.t, b.complaints, "the console")
}
