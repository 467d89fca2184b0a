package signing

import "regexp"

const (
	bodyPlaceholder      = "{body}"
	timestampPlaceholder = "{timestamp}"
	idPlaceholder        = "{delivery_id}"
	eventIDPlaceholder   = "{event_id}"
)

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// template is the signed message, cut into placeholders and the text between.
type template []string

func parseTemplate(text string) template {
	var t template
	end := 0
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		t = append(t, text[end:at[0]], text[at[0]:at[1]])
		end = at[1]
	}
	return append(t, text[end:])
}

// content is what fills a template.
type content struct {
	id, eventID, timestamp string
	body                   []byte
}

// appendAround appends the message without its body, which belongs at b[cut].
// Leaving it out lets a hash read the body where it lies.
func (t template) appendAround(b []byte, c content) (_ []byte, cut int) {
	for _, part := range t {
		switch part {
		case bodyPlaceholder:
			cut = len(b)
		case timestampPlaceholder:
			b = append(b, c.timestamp...)
		case idPlaceholder:
			b = append(b, c.id...)
		case eventIDPlaceholder:
			b = append(b, c.eventID...)
		default:
			b = append(b, part...)
		}
	}
	return b, cut
}
