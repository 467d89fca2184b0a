package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

var functions = template.FuncMap{
	"ago": ago, "stamp": stamp, "count": count, "plural": plural, "millis": millis, "seconds": seconds,
	"capital": capital, "sentence": sentence, "clip": clip, "join": strings.Join, "indent": indent, "rawJSON": rawJSON, "exact": exact,
	"icon": icon, "badge": badge, "options": options, "withReturnURL": withReturnURL, "listSchemaFields": listSchemaFields,
	"add":     func(a, b int) int { return a + b },
	"snippet": func(title, text string) snippet { return snippet{title, text} },
	"empty":   func(icon, title, text string) emptyState { return emptyState{icon, title, text} },
}

// snippet is a block of text with a copy button.
type snippet struct{ Title, Text string }

type emptyState struct{ Icon, Title, Text string }

const dateLayout = "2 Jan 2006, 15:04 UTC"

func timeTag(t time.Time, text string) template.HTML {
	exact := t.UTC().Format("2006-01-02T15:04:05.000Z")
	return template.HTML(`<time datetime="` + exact + `" title="` + exact + `">` + text + `</time>`)
}

func stamp(t time.Time) template.HTML {
	layout := "2 Jan 15:04:05"
	if t.UTC().Year() != time.Now().UTC().Year() {
		layout = "2 Jan 2006 15:04:05"
	}
	return timeTag(t, t.UTC().Format(layout))
}

func ago(t time.Time) template.HTML {
	switch age := time.Since(t); {
	case age < time.Minute:
		return timeTag(t, "just now")
	case age < time.Hour:
		return timeTag(t, fmt.Sprintf("%d min ago", age/time.Minute))
	case age < 48*time.Hour:
		return timeTag(t, fmt.Sprintf("%d h ago", age/time.Hour))
	default:
		return timeTag(t, fmt.Sprintf("%d days ago", age/(24*time.Hour)))
	}
}

// count groups digits in threes.
func count(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

func plural(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return count(n) + " " + many
}

func millis(ms int64) string {
	switch {
	case ms == 0:
		return "<1 ms"
	case ms < 1000:
		return fmt.Sprintf("%d ms", ms)
	}
	return fmt.Sprintf("%.1f s", float64(ms)/1000)
}

// seconds uses the largest unit that is exact.
func seconds(n int) string {
	switch {
	case n > 0 && n%3600 == 0:
		return fmt.Sprintf("%d h", n/3600)
	case n > 0 && n%60 == 0:
		return fmt.Sprintf("%d min", n/60)
	}
	return fmt.Sprintf("%d s", n)
}

func capital(text string) string {
	if text == "" {
		return ""
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

func clip(limit int, text string) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit]) + "…"
}

// maxIndented bounds what is laid out, since deep nesting multiplies its size.
const maxIndented = 64 << 10

// indent lays JSON out without touching its keys' order, digits or escapes.
func indent(raw []byte) string {
	var b bytes.Buffer
	if len(raw) > maxIndented || json.Indent(&b, raw, "", "  ") != nil {
		return string(raw)
	}
	return b.String()
}

// rawJSON shows a value as the API would.
func rawJSON(v any) (string, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false) // the template escapes it
	err := encoder.Encode(v)
	return indent(bytes.TrimSpace(b.Bytes())), err
}

// exact escapes text so that its carriage returns, which HTML parsers drop, reach the clipboard.
func exact(text string) template.HTML {
	return template.HTML(strings.ReplaceAll(template.HTMLEscapeString(strings.ToValidUTF8(text, "\uFFFD")), "\r", "&#13;"))
}

var tones = map[string]string{
	"active": "good", "healthy": "good", "delivered": "good", "recovered": "good", "completed": "good",
	"retrying": "warn", "paused": "warn", "pending": "warn", "deferred": "warn", "retracted": "warn", "held": "warn", "running": "info",
	"created": "good", "updated": "good", "differs": "warn", "refused": "bad", "starting": "warn", "gone": "bad",
	"failing": "bad", "failed": "bad", "rejected": "bad", "still_failing": "bad", "dead_letter": "bad", "erased": "bad",
}

// badge shows one of the API's states.
func badge(state any) template.HTML {
	name := fmt.Sprint(state)
	label := template.HTMLEscapeString(capital(strings.ReplaceAll(name, "_", " ")))
	return template.HTML(`<span class="badge ` + tones[name] + `">` + label + `</span>`)
}

// icons are strokes on a grid of 20 by 20.
var icons = map[string]string{
	"endpoint": "M2 10h8M7.5 7l3 3-3 3M6 5.5a6.5 6.5 0 1 1 0 9",
	"bolt":     "M11 2 4 11.5h5.5L9 18l7-9.5h-5.5z",
	"replay":   "M3.5 3.5v4h4M3.7 7.5A6.8 6.8 0 1 1 3.5 12",
	"book":     "M10 5.5c-1.5-1.5-4-1.8-7-1.5v11.5c3-.3 5.5 0 7 1.5 1.5-1.5 4-1.8 7-1.5V4c-3-.3-5.5 0-7 1.5zV17",
	"key":      "M9.3 10.7 16.5 3.5M14 6l2.5 2.5M3 13.3a3.7 3.7 0 1 0 7.4 0 3.7 3.7 0 1 0-7.4 0",
	"list":     "M7 5h10M7 10h10M7 15h10M3 5h.5M3 10h.5M3 15h.5",
	"sliders":  "M3 6h14M3 14h14M7 3.5v5M13 11.5v5",
	"chart":    "M3 3v14h14M6.5 12.5l3-4 3 2 4-5.5",
	"grid":     "M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z",
	"server":   "M3 3.5h14v5.5H3zM3 11h14v5.5H3zM6 6.2h.5M6 13.7h.5",
	"pause":    "M7 4v12M13 4v12",
	"alert":    "M10 3 2.5 16.5h15zM10 8.5v3.5M10 14.2v.1",
	"search":   "M13 13l4 4M3 8.8a5.8 5.8 0 1 0 11.6 0 5.8 5.8 0 1 0-11.6 0",
	"plus":     "M10 4v12M4 10h12",
	"check":    "M4 10.5l4 4 8-9",
	"back":     "M12 5l-5 5 5 5",
	"more":     "M4 10h.6M9.7 10h.6M15.4 10h.6",
}

func icon(name string) template.HTML {
	return template.HTML(`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d="` + icons[name] + `"/></svg>`)
}
