#!/bin/sh
echo draft > letter.txt
chmod 666 letter.txt
