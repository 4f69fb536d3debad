#!/bin/sh
if diff /tests/expected.txt /app/letter.txt; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
