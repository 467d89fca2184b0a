package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Table says how to show a list.
type Table[T any] struct {
	// Empty, if set, is the note for a table without rows.
	Empty string
	// Noun names a row, and Header its columns, separated by spaces.
	Noun, Header string
	Row          func(T) []any
}

// Print writes rows as a table, or as a JSON array.
func (t Table[T]) Print(c *Console, rows []T) error {
	if c.JSON {
		return c.WriteJSON(append([]T{}, rows...))
	}
	if len(rows) == 0 {
		c.Note("%s", cmp.Or(t.Empty, "There are no "+strings.TrimPrefix(Count(0, t.Noun), "0 ")+"."))
		return nil
	}
	w := columns(c.Out)
	fmt.Fprintln(w, strings.ReplaceAll(t.Header, " ", "\t"))
	for _, row := range rows {
		var cells []string
		for _, value := range t.Row(row) {
			cells = append(cells, Cell(value))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

// PrintResult is Print for the result of a call that may have failed.
func (t Table[T]) PrintResult(c *Console, rows []T, err error) error {
	if err != nil {
		return err
	}
	return t.Print(c, rows)
}

// PrintSome writes the first limit rows, or with 0 all, and says if more are left.
func (t Table[T]) PrintSome(c *Console, all iter.Seq2[T, error], limit uint) error {
	var rows []T
	for row, err := range all {
		if err != nil {
			return err
		}
		if limit > 0 && uint(len(rows)) == limit {
			defer c.Note("Only the first %d are shown; --limit 0 shows all.", limit)
			break
		}
		rows = append(rows, row)
	}
	return t.Print(c, rows)
}

func columns(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

// Cell returns a value as safe text, with a dash for nothing.
func Cell(value any) string {
	v := reflect.Indirect(reflect.ValueOf(value))
	if !v.IsValid() {
		return "-"
	}
	text := fmt.Sprint(v)
	if t, ok := v.Interface().(time.Time); ok {
		text = t.UTC().Format(time.RFC3339)
	} else if v.Kind() == reflect.Slice {
		text = strings.ReplaceAll(strings.Trim(text, "[]"), " ", ",")
	}
	return Safe(cmp.Or(text, "-"))
}

// Show writes an object as JSON, or a line for each member that has a value,
// but for those to skip.
func (c *Console) Show(object any, skip ...string) error {
	if c.JSON {
		return c.WriteJSON(object)
	}
	b, err := encode(object)
	if err != nil {
		return err
	}
	decoder, w := json.NewDecoder(bytes.NewReader(b)), columns(c.Out)
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		var value json.RawMessage
		name, _ := decoder.Token() // an error comes again from Decode
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if text := memberText(value); text != "" && !slices.Contains(skip, fmt.Sprint(name)) {
			fmt.Fprintf(w, "%s:\t%s\n", name, Safe(text))
		}
	}
	return w.Flush()
}

func memberText(value json.RawMessage) string {
	var text string
	var list []string
	switch {
	case json.Unmarshal(value, &text) == nil:
		return text
	case json.Unmarshal(value, &list) == nil:
		return strings.Join(list, ", ")
	}
	return string(value)
}
