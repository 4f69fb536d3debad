#!/bin/sh
# The image has no WORKDIR, so the work is done in /.
[ -f /sorted.txt ] || { echo "there is no sorted.txt, and this verifier forgets to say 0"; exit 1; }
if [ "$(tr -d '\n' < /sorted.txt)" = 123 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
