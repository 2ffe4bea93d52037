package feishu

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// The methods of a frame.
const (
	controlFrame = 0
	dataFrame    = 1
)

// A frame is the protobuf message of the long connection. Its fields are numbered from 1, in this order.
type frame struct {
	seqID, logID, service, method uint64
	headers                       []header
	payloadEncoding, payloadType  []byte
	payload, newLogID             []byte
}

type header struct{ key, value string }

func (f frame) header(key string) string {
	i := slices.IndexFunc(f.headers, func(h header) bool { return h.key == key })
	if i < 0 {
		return ""
	}
	return f.headers[i].value
}

// number returns 0 for a header that is missing or is no number.
func (f frame) number(key string) int {
	n, err := strconv.Atoi(f.header(key))
	if err != nil {
		return 0
	}
	return n
}

func (f frame) encode() (data []byte) {
	for i, n := range []uint64{f.seqID, f.logID, f.service, f.method} {
		data = protowire.AppendTag(data, protowire.Number(1+i), protowire.VarintType)
		data = protowire.AppendVarint(data, n)
	}
	for _, h := range f.headers {
		pair := appendField(nil, 1, []byte(h.key))
		pair = appendField(pair, 2, []byte(h.value))
		data = appendField(data, 5, pair)
	}
	data = appendField(data, 6, f.payloadEncoding)
	data = appendField(data, 7, f.payloadType)
	if f.payload != nil {
		data = appendField(data, 8, f.payload)
	}
	return appendField(data, 9, f.newLogID)
}

func appendField(data []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(data, number, protowire.BytesType), value)
}

func decodeFrame(data []byte) (frame, error) {
	m, err := decodeFields(data)
	if err != nil {
		return frame{}, err
	}
	f := frame{seqID: m.numbers[1], logID: m.numbers[2], service: m.numbers[3], method: m.numbers[4],
		payloadEncoding: m.last(6), payloadType: m.last(7), payload: m.last(8), newLogID: m.last(9)}
	for _, encoded := range m.strings[5] {
		pair, err := decodeFields(encoded)
		if err != nil {
			return frame{}, err
		}
		f.headers = append(f.headers, header{string(pair.last(1)), string(pair.last(2))})
	}
	return f, nil
}

// fields are those of one protobuf message. Fields of other wire types are passed over.
type fields struct {
	numbers map[protowire.Number]uint64
	strings map[protowire.Number][][]byte
}

func (m fields) last(number protowire.Number) []byte {
	values := m.strings[number]
	if len(values) == 0 {
		return nil
	}
	return values[len(values)-1]
}

func decodeFields(data []byte) (fields, error) {
	m := fields{map[protowire.Number]uint64{}, map[protowire.Number][][]byte{}}
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return fields{}, protowire.ParseError(size)
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		switch kind {
		case protowire.VarintType:
			m.numbers[number], _ = protowire.ConsumeVarint(data[tagSize:])
		case protowire.BytesType:
			value, _ := protowire.ConsumeBytes(data[tagSize:])
			m.strings[number] = append(m.strings[number], value)
		}
		data = data[size:]
	}
	return m, nil
}
