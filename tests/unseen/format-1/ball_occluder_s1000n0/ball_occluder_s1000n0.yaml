id: ball_occluder_s1000n0
level: 2
category: ball
prompts:
  video_WM: The purple ball rolls slowly and steadily to the right along the table. This goes on in plain
    view for the first third of the clip; a grey curtain is drawn across from the right and hides the
    ball completely. After a pause, it is taken away, and the ball is in plain view for the last third.
    The camera does not move. One continuous take.
  camera_WM: The purple ball rolls slowly and steadily to the right along the table.
camera_control:
  HY-WorldPlay: left-2, right-22, left-22, right-2
  Genie: left-2, right-22, left-22, right-2
  lingbot: left-1, right-2, left-2, right-10, left-10, right-2, left-2, right-1
evaluation:
  init2final_edit_prompt: Move the ball well to the right.
