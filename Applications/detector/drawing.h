#pragma once

#include "../picture/picture.h"
#include "yolo.h"

void draw_detection(picture& canvas, const Detection& box, const std::string& label);
