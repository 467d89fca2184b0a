package destination

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/hooklog/hooklog/domain"
)

// Bounds on a message before escaping, in UTF-16 units. Together they stay
// below Telegram's 4,096, and ten facts are what a Slack section holds.
const (
	maxTitle   = 70
	maxSubject = 70
	maxFacts   = 10
	maxLabel   = 40
	maxValue   = 300
)

// message is an event as a person reads it. Each string is one line of plain
// text, and all but the title may come from an untrusted user.
type message struct {
	severity severity
	title    string
	subject  string
	facts    []fact
	footer   string
}

// fact has neither part empty, which providers would reject.
type fact struct{ label, value string }

// chatLimits is for a provider that takes one event a request.
func chatLimits(interval time.Duration) BatchLimits {
	return BatchLimits{Events: 1, Bytes: domain.MaxEventBytes, Interval: interval}
}

func newMessage(e domain.Event) message {
	w, ok := templates[e.Type]
	if !ok {
		w = template{title: humanize(e.Type)}
	}
	data := membersOf(e.Data)
	m := message{
		severity: w.severity, title: clip(w.title, maxTitle), facts: w.factsOf(data),
		footer: fmt.Sprintf("%s · workspace %d · %s", e.Type, e.Workspace, e.ID),
	}
	if subject := display(data.get(w.subject)); w.subject != "" && subject != "" {
		m.subject = oneLine(w.noun+subject, maxSubject)
	}
	return m
}

func (m message) headline() string {
	if m.subject == "" {
		return m.title
	}
	return m.title + ": " + m.subject
}

func (w template) factsOf(data members) (facts []fact) {
	chosen := w.choose(data)
	for i, m := range chosen {
		if len(facts) == maxFacts-1 && i < len(chosen)-1 {
			return append(facts, fact{"More", fmt.Sprintf("%d further fields are not shown", len(chosen)-i)})
		}
		if value := oneLine(display(m.value), maxValue); value != "" {
			facts = append(facts, fact{cmp.Or(oneLine(humanize(m.name), maxLabel), "Unnamed"), value})
		}
	}
	return facts
}

func (w template) choose(data members) (chosen members) {
	var spread members
	if w.spread != "" {
		spread = membersOf(data.get(w.spread))
	}
	for _, name := range w.facts {
		if value := data.get(name); value != nil {
			chosen = append(chosen, member{name, value})
		}
	}
	// Data of an unexpected shape is shown whole rather than not at all.
	if len(chosen) == 0 && (w.facts == nil || spread == nil) {
		chosen = slices.DeleteFunc(slices.Clone(data), func(m member) bool {
			return w.subject != "" && m.name == w.subject || spread != nil && m.name == w.spread
		})
	}
	return append(chosen, spread...)
}

// humanize makes "destination_url" into "Destination URL".
func humanize(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == '.' })
	for i, word := range words {
		switch {
		case word == "id" || word == "url" || word == "qr" || word == "ip":
			words[i] = strings.ToUpper(word)
		case i == 0 && 'a' <= word[0] && word[0] <= 'z':
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, " ")
}

const ellipsis = "…"

// fit escapes text and cuts the result to limit, never inside an escape.
// Providers count code points or UTF-16 units; the latter satisfies both.
func fit(text string, limit int, escape func(rune) string) string {
	var b strings.Builder
	used, lastCut := 0, 0
	for _, r := range text {
		piece := escape(r)
		for _, r := range piece {
			used += utf16.RuneLen(r)
		}
		if used > limit {
			return b.String()[:lastCut] + ellipsis
		}
		b.WriteString(piece)
		if used < limit {
			lastCut = b.Len()
		}
	}
	return b.String()
}

func clip(text string, limit int) string {
	return fit(text, limit, func(r rune) string { return string(r) })
}

// oneLine keeps users' text from posing as further lines of a message, or
// from reversing the text around it.
func oneLine(text string, limit int) string {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Cf, r) && !unicode.Is(unicode.Join_Control, r)
	})
	return clip(strings.Join(words, " "), limit)
}

// escapeEntities is for Slack's text and Telegram's HTML.
func escapeEntities(r rune) string {
	switch r {
	case '&':
		return "&amp;"
	case '<':
		return "&lt;"
	case '>':
		return "&gt;"
	}
	return string(r)
}
