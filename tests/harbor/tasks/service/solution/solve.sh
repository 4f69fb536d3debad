#!/bin/bash
test -f /tmp/ready && echo "$(whoami) $GREETING$SUFFIX" > note.txt
