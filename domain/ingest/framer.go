package ingest

import (
	"bytes"

	"github.com/hooklog/hooklog/domain"
)

// position is a framer's state between two items.
type position uint8

const (
	outsideArray position = iota
	afterBracket
	afterItem
	afterComma
)

// framer finds where items start and end, by counting braces. It checks only
// what lies between them, so a batch's JSON is still decoded just once.
type framer struct {
	// maxItemBytes bounds what a stream has to buffer for one item.
	maxItemBytes int

	position position
	newlines int
	item     Item // the latest one begun, without Raw

	// Within an unfinished item: how far it has been scanned, and the state there.
	scanned  int
	depth    int
	inString bool
}

// split is a bufio.SplitFunc.
func (f *framer) split(data []byte, atEOF bool) (advance int, raw []byte, err error) {
	if f.scanned == 0 {
		if advance, err = f.skipGap(data, atEOF); err != nil {
			return 0, nil, err
		}
		if data = data[advance:]; len(data) == 0 || data[0] != '{' {
			return advance, nil, nil
		}
		f.item = f.nextItem()
	}
	switch ended := f.scanItem(data[:min(len(data), f.maxItemBytes+1)]); {
	case f.scanned > f.maxItemBytes:
		return 0, nil, f.item.Blame(errTooLarge())
	case !ended && !atEOF:
		return advance, nil, nil
	}
	raw = data[:min(f.scanned, len(data))]
	f.newlines += bytes.Count(raw, []byte("\n"))
	f.scanned, f.depth, f.inString = 0, 0, false
	if f.position != outsideArray {
		f.position = afterItem
	}
	return advance + len(raw), raw, nil
}

func (f *framer) nextItem() Item { return Item{Number: f.item.Number + 1, Line: f.newlines + 1} }

// skipGap returns the length of what comes before the next item.
func (f *framer) skipGap(data []byte, atEOF bool) (int, error) {
	for i := 0; i < len(data); i++ {
		switch c, rest := data[i], data[i:]; {
		case c == '{' && f.position != afterItem:
			return i, nil
		case c == '\n':
			f.newlines++
		case c == ' ' || c == '\t' || c == '\r':
		case c == '[' && f.position == outsideArray:
			f.position = afterBracket
		case c == ',' && f.position == afterItem:
			f.position = afterComma
		case c == ']' && (f.position == afterItem || f.position == afterBracket):
			f.position = outsideArray
		case bytes.HasPrefix(rest, []byte(byteOrderMark)): // files joined with cat have several
			i += len(byteOrderMark) - 1
		case !atEOF && bytes.HasPrefix([]byte(byteOrderMark), rest):
			return i, nil
		default:
			return 0, f.nextItem().Blame(f.unexpected(c))
		}
	}
	if atEOF && f.position != outsideArray {
		return 0, domain.NewError(domain.Invalid, "the array has no closing bracket at line %d; the input may have been cut short", f.newlines+1)
	}
	return len(data), nil
}

func (f *framer) unexpected(c byte) error {
	switch {
	case f.position == afterItem:
		return domain.NewError(domain.Invalid, "expected a comma or the array's closing bracket")
	case f.position == afterComma && c == ']':
		return domain.NewError(domain.Invalid, "the array ends in a comma; remove it")
	case f.position == outsideArray && c == ',':
		return domain.NewError(domain.Invalid, "NDJSON has no commas between events; remove them, or enclose the input in [ and ]")
	}
	return errNotObject()
}

// scanItem goes on through the item that data starts with, and reports whether
// it has ended. A truncated line ends where that is detected, so
// that the error is about it and not about the valid lines after it.
func (f *framer) scanItem(data []byte) (ended bool) {
	i := f.scanned
	for ; i < len(data) && !ended; i++ {
		if f.inString {
			for i < len(data)-1 && !stopsString[data[i]] {
				i++
			}
			switch data[i] {
			case '\\':
				i++
			case '"':
				f.inString = false
			case '\n':
				ended = true
			}
			continue
		}
		switch data[i] {
		case '"':
			f.inString = true
		case '{':
			if i > 0 && !awaitsValue(data[:i]) {
				f.scanned = i
				return true
			}
			f.depth++
		case '}':
			f.depth--
			ended = f.depth == 0
		}
	}
	f.scanned = i
	return ended
}

var stopsString = [256]bool{'"': true, '\\': true, '\n': true}

func awaitsValue(before []byte) bool {
	before = bytes.TrimRight(before, whiteSpace)
	last := before[len(before)-1]
	return last == ':' || last == ',' || last == '['
}
