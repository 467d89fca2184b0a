package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// encode returns v on one line, without HTML escapes.
func encode(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(b.Bytes()), err
}

// WriteJSON writes v on one line; on a terminal, indented.
func (c *Console) WriteJSON(v any) error {
	b, err := encode(v)
	if err != nil {
		return err
	}
	if IsTerminal(c.Out) {
		var indented bytes.Buffer
		if err := json.Indent(&indented, b, "", "  "); err != nil {
			return err
		}
		b = indented.Bytes()
	}
	_, err = c.JSONWriter().Write(append(b, '\n'))
	return err
}

// JSONWriter returns Out for whole JSON texts. A pipe gets their bytes; a
// terminal gets escapes for the controls that JSON allows inside strings.
func (c *Console) JSONWriter() io.Writer {
	if IsTerminal(c.Out) {
		return escaper{c.Out}
	}
	return c.Out
}

type escaper struct{ out io.Writer }

func (e escaper) Write(p []byte) (int, error) {
	var b bytes.Buffer
	for _, r := range string(p) {
		if r > '~' && steers(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	_, err := e.out.Write(b.Bytes())
	return len(p), err
}
